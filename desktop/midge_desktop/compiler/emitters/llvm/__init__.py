"""The emitter for every core that LLVM knows."""

from llvmlite import binding

from ...language import Function
from ...language.passes import reachable
from ...targets import Target
from .. import Image
from .linking import link
from .translation import symbol, translate

binding.initialize_all_targets()
binding.initialize_all_asmprinters()


def emit(entry: Function, target: Target) -> Image:
    code, spans = link(object_file(entry, target))
    return Image(code, {f: spans[symbol(index)] for index, f in enumerate(reachable(entry))})


def object_file(entry: Function, target: Target) -> bytes:
    machine = binding.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2, reloc="pic", codemodel="small"
    )
    return bytes(machine.emit_object(optimised_module(entry, target, machine)))


def optimised_module(
    entry: Function, target: Target, machine: binding.TargetMachine
) -> binding.ModuleRef:
    module = binding.parse_assembly(str(translate(entry, target)))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    # Kernels arrive blocked and unrolled. All that they need is to be put in registers and, on a
    # desktop, in vectors.
    tuning = binding.PipelineTuningOptions(speed_level=2)
    tuning.slp_vectorization, tuning.loop_vectorization, tuning.loop_unrolling = True, False, False
    builder = binding.create_pass_builder(machine, tuning)
    if target.is_desktop:
        passes = builder.getModulePassManager()
    else:
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
    passes.run(module, builder)
    return module
