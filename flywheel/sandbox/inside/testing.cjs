// Loaded first by `node` on the tests' side. A module of the candidate's is loaded on the work's side.
const children = require("node:child_process");
const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const { fileURLToPath, pathToFileURL } = require("node:url");
const { isMainThread } = require("node:worker_threads");
const { Peer } = require("./peer.cjs");

const DISPATCH = "/sandbox/bin/dispatch";
const facts = JSON.parse(fs.readFileSync("/private/case.json"));
const isUnder = (file, folders) => folders.some((folder) => file.startsWith(folder));
const isWorks = (file) =>
  isUnder(file, ["/workspace/", "/tmp/", "/dev/shm/"]) && !facts.tests.includes(file) && !isUnder(file, facts.read_only);
const isWorksUrl = (url) => url.startsWith("file:") && isWorks(fileURLToPath(url));
// These lead from a callback to Function, and so to any code.
const CLOSED = /^(constructor|prototype|caller|arguments|mock|__.*)$/;

class Client extends Peer {
  // The work's timers and promises move only while the tests wait for it.
  timer = setInterval(() => isMainThread && this.ask("tick"), 1).unref();

  receive() {
    const message = super.receive();
    if (this.promises.size) this.timer.ref();
    else this.timer.unref();
    return message;
  }

  perform(operation, parts) {
    const [target, key] = parts;
    const isField = ["get", "set", "has", "getOwnPropertyDescriptor"].includes(operation);
    const isOpen = isField ? Object(key) !== key && !CLOSED.test(String(key)) : ["apply", "ownKeys"].includes(operation);
    if (operation === "getPrototypeOf") return Object.prototype;
    if (operation === "settle" || (isOpen && this.own.includes(target))) {
      return super.perform(operation, parts.slice(0, 3));
    }
    throw new TypeError("the work may use only what the tests gave it");
  }
}

function connect() {
  const folder = fs.mkdtempSync("/private/line");
  children.execFileSync("mkfifo", ["in", "out"], { cwd: folder });
  const start = `exec 3<&0 4>&1 </dev/null >&2; exec node ${__dirname}/peer.cjs`;
  const command = `exec ${DISPATCH} --work bash -c '${start}' <${folder}/in >${folder}/out 2>>/private/log`;
  children.spawn("bash", ["-c", command], { stdio: "ignore" }).unref();
  const output = fs.openSync(`${folder}/in`, "w");
  return new Client(fs.openSync(`${folder}/out`, "r"), output, () => {
    fs.appendFileSync("/private/objections", "the work exited before the tests ended\n");
    process.exit(1);
  });
}

let client;
const work = () => (client ??= connect());

function wrap(owner, name, wrapper) {
  const usual = owner[name];
  owner[name] = function (...parts) {
    return wrapper.call(this, usual.bind(this), ...parts);
  };
}

function refusePackage(name, isTheWorks) {
  if (isTheWorks && !/^(\.|\/|file:)/.test(name)) throw new Error(`the work cannot supply the package ${name}`);
}

for (const starter of [children.ChildProcess.prototype, process.binding("spawn_sync")]) {
  wrap(starter, "spawn", (usual, options) =>
    usual({ ...options, file: DISPATCH, args: [DISPATCH, options.file, ...options.args.slice(1)] }),
  );
}
wrap(Module, "_resolveFilename", (usual, name, parent, ...rest) => {
  const stem = path.resolve(parent?.path ?? ".", name);
  const test = name[0] === "." && [".js", ".json", "/index.js"].find((ending) => facts.tests.includes(stem + ending));
  const file = test ? stem + test : usual(name, parent, ...rest);
  refusePackage(name, isWorks(file));
  return file;
});
wrap(Module.prototype, "_compile", function (usual, source, file, ...rest) {
  if (!isWorks(file)) return usual(source, file, ...rest);
  this.exports = work().ask("require", file);
});

// The hooks for `import`. They run in a thread of their own, which asks the work only for the names that it exports.
exports.resolve = async (name, context, usual) => {
  const found = await usual(name, context);
  refusePackage(name, isWorksUrl(found.url));
  return found;
};
exports.load = async (url, context, usual) => {
  if (!isWorksUrl(url) || url.endsWith(".json")) return usual(url, context);
  const names = Array.from(work().ask("import", url), ([name]) => JSON.stringify(String(name)));
  const lines = names.map((name, at) => `const v${at} = all.get(${name}); export { v${at} as ${name} };`);
  const source = `const all = globalThis[Symbol.for("work")](${JSON.stringify(url)});\n${lines.join("\n")}`;
  return { format: "module", shortCircuit: true, source };
};
if (isMainThread) {
  globalThis[Symbol.for("work")] = (url) => new Map(work().ask("import", url));
  Module.register(pathToFileURL(__filename));
}
