// Gives MicroPython's WebAssembly build what the unix port has: a REPL on stdin and stdout, and
// files that last. Usage: node webassembly.mjs BUILDS_FOLDER FILES_FOLDER STARTUP RESTART_STARTUP
import fs from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";
import * as threads from "node:worker_threads";

const [CTRL_A, CTRL_C, CTRL_D, CTRL_E] = [1, 3, 4, 5];
const [ARRIVED, INTERRUPT] = [0, 1]; // flags that the two threads share
const ROOT = "/flash";
const STUCK_MS = 1500;

// The build looks for Ctrl-C only when it calls out, to print or to read the clock. So it runs
// in a thread, which is replaced if it does neither.
function supervise([builds, folder, startup, restartup]) {
  let worker, flags, watchdog, sinceInterrupt;
  const start = (code) => {
    flags = new Int32Array(new SharedArrayBuffer(8));
    const workerData = { builds, folder, code, flags };
    worker = new threads.Worker(new URL(import.meta.url), { workerData });
    worker.on("exit", (status) => process.exit(status));
  };
  const send = (data) => {
    worker.postMessage(data);
    Atomics.store(flags, ARRIVED, 1);
    Atomics.notify(flags, ARRIVED);
  };
  const replaceIfStuck = () => {
    const typed = sinceInterrupt;
    sinceInterrupt = undefined;
    if (!Atomics.load(flags, INTERRUPT)) return;
    worker.removeAllListeners("exit").terminate();
    fs.writeSync(1, "KeyboardInterrupt: this build had to restart to stop\r\n");
    start(restartup);
    typed.forEach(send);
  };
  start(startup);
  process.stdin.on("end", () => process.exit(0));
  process.stdin.on("data", (data) => {
    if (data.includes(CTRL_C)) {
      if (!Atomics.exchange(flags, INTERRUPT, 1)) {
        clearTimeout(watchdog);
        watchdog = setTimeout(replaceIfStuck, STUCK_MS);
      }
      sinceInterrupt = [];
    }
    sinceInterrupt?.push(data);
    send(data);
  });
}

// The build's files are in memory: load them from the folder, and copy each change back.
function mirror(FS, folder) {
  FS.mkdir(ROOT);
  for (const name of fs.readdirSync(folder, { recursive: true })) {
    const source = path.join(folder, name);
    if (fs.statSync(source).isDirectory()) FS.mkdirTree(`${ROOT}/${name}`);
    else FS.writeFile(`${ROOT}/${name}`, fs.readFileSync(source));
  }
  const inside = (name) => path.resolve(FS.cwd(), name);
  const outside = (name) => path.join(folder, path.relative(ROOT, inside(name)));
  const after = (operation, action) => {
    const original = FS[operation];
    FS[operation] = (...values) => {
      const result = original(...values);
      action(...values);
      return result;
    };
  };
  const ours = (name) => inside(name).startsWith(`${ROOT}/`);
  after("mkdir", (name) => ours(name) && fs.mkdirSync(outside(name), { recursive: true }));
  after("rmdir", (name) => ours(name) && fs.rmdirSync(outside(name)));
  after("unlink", (name) => ours(name) && fs.rmSync(outside(name), { force: true }));
  after("rename", (from, to) => ours(from) && ours(to) && fs.renameSync(outside(from), outside(to)));
  after("close", (stream) => {
    const name = FS.getPath(stream.node);
    if (stream.isWrite && ours(name) && FS.analyzePath(name).exists) {
      fs.writeFileSync(outside(name), FS.readFile(name));
    }
  });
}

async function interpret({ builds, folder, code, flags }) {
  let input = [], position = 0, output = [], skip = 0, board;
  const flush = () => {
    const data = Buffer.from(output);
    output = [];
    for (let sent = 0; sent < data.length; ) {
      try {
        sent += fs.writeSync(1, data, sent);
      } catch (error) {
        if (error.code !== "EAGAIN") throw error;
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1); // the reader is behind
      }
    }
  };
  const say = (text) => output.push(...Buffer.from(text, "latin1"));
  const poll = () => {
    if (Atomics.load(flags, INTERRUPT) && board?._mp_hal_get_interrupt_char() === CTRL_C) {
      Atomics.store(flags, INTERRUPT, 0);
      board._mp_sched_keyboard_interrupt();
    }
  };
  const next = () => {
    while (position === input.length) {
      flush();
      Atomics.store(flags, ARRIVED, 0);
      const received = threads.receiveMessageOnPort(threads.parentPort);
      if (received) [input, position] = [received.message, 0];
      else Atomics.wait(flags, ARRIVED, 0);
    }
    if (input[position] === CTRL_C) {
      poll();
      Atomics.store(flags, INTERRUPT, 0);
    }
    return input[position++];
  };
  const write = ([byte]) => {
    if (skip) skip--;
    else output.push(byte);
    if (byte < 32) flush();
    poll();
  };
  globalThis.reset = (status) => (flush(), process.exit(status));
  const now = Date.now;
  Date.now = () => (flush(), poll(), now());

  const { loadMicroPython } = await import(pathToFileURL(path.join(builds, "micropython.mjs")));
  const url = path.join(builds, "micropython-ulab.wasm");
  const options = { url, pystack: 16384, stdin: next, stdout: write, stderr: write };
  const micropython = await loadMicroPython({ ...options, linebuffer: false });
  board = micropython._module;
  mirror(micropython.FS, folder);
  micropython.runPython(code);
  micropython.replInit();

  const type = (byte) => {
    if (board._mp_js_repl_process_char(byte)) flush(), process.exit(0); // a soft reset
  };
  // The build hangs in the raw REPL's paste mode, so that is served here, as a plain command.
  const paste = () => {
    const window = 0x4000;
    type(CTRL_C);
    say("R\x01\x00\x40");
    for (let count = 1, byte; (byte = next()) !== CTRL_D; count++) {
      if (byte === CTRL_C) return type(CTRL_C), say("\x04\x04KeyboardInterrupt: \r\n\x04>");
      type(byte);
      if (count % window === 0) say("\x01");
    }
    type(10); // an empty command would be a soft reset
    say("\x04");
    flush();
    skip = "OK".length;
    type(CTRL_D);
  };
  for (let recent = [0, 0]; ; ) {
    const byte = next();
    if (byte === CTRL_A && recent[0] === CTRL_E && recent[1] === 65) paste();
    else type(byte);
    recent = [recent[1], byte];
  }
}

if (threads.isMainThread) supervise(process.argv.slice(2));
else await interpret(threads.workerData);
