"""What makes a header an Arduino library."""

from .header import Header


def properties(header: Header) -> str:
    return f"""\
name={header.name}
version=1.0.0
author=midge
maintainer=midge
sentence=A neural network that needs no heap.
paragraph=Written by midge compile --format c.
category=Data Processing
url=
architectures=*
includes={header.name}.h
"""


def sketch(header: Header) -> str:
    n, upper = header.name, header.name.upper()
    labels = header.model.labels
    if labels:
        result = f"""\
  char label[{upper}_LABEL_BYTES];
  Serial.println({n}_label({n}_classify(&arena, x), label));"""
    else:
        result = f"""\
  const {header.output_type} *y = {n}_run(&arena);
  for (size_t i = 0; i < {upper}_OUTPUTS; ++i) {{
    Serial.print({"(int)y[i]" if header.program.output.quant else "y[i], 6"});
    Serial.print(i + 1 < {upper}_OUTPUTS ? ' ' : '\\n');
  }}"""
    return f"""\
// Send {header.program.input.count} numbers on a line, at 115200 baud, and read the model's answer.

#include <{n}.h>

static {n}_arena arena;

void setup() {{
  Serial.begin(115200);
}}

void loop() {{
  if (!Serial.available()) return;
  {header.input_type} *x = {n}_input(&arena);
  for (size_t i = 0; i < {upper}_INPUTS; ++i) {{  // or read your sensor here
    x[i] = Serial.{"parseInt" if header.program.input.quant else "parseFloat"}();
  }}
  Serial.find('\\n');
{result}
}}
"""
