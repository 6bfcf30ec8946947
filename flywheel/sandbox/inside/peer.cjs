// One end of the RPC channel between JavaScript tests and the work. Plain data is copied, and the rest is held by reference.
// Run as a program, it is the work's end.
const fs = require("node:fs");
const v8 = require("node:v8");
const { isDeepStrictEqual, types } = require("node:util");

const CLASSES = [Object, Array, Error, TypeError, RangeError, SyntaxError, ReferenceError];
const PROTOTYPES = [...CLASSES, Function].map((kind) => kind.prototype); // Function itself would run any code
const SHARED = [...CLASSES, ...PROTOTYPES, Symbol.iterator, Symbol.asyncIterator];
const CLONED = [types.isDate, types.isRegExp, types.isArrayBufferView, types.isArrayBuffer];
const TRAPS = "get set has deleteProperty ownKeys getPrototypeOf getOwnPropertyDescriptor apply construct".split(" ");

const isRecord = (value) =>
  [Object.prototype, null].includes(Object.getPrototypeOf(value)) &&
  !SHARED.includes(value) &&
  Object.values(Object.getOwnPropertyDescriptors(value)).every((one) => !one.get && typeof one.value !== "function");

// A `then` that never calls back would end a test script early, with an exit code of 0.
const isWithheld = (key) => key === "then" || (typeof key === "symbol" && !SHARED.includes(key));
const isData = ([, value]) => typeof value !== "function";

class Peer {
  own = [];
  theirs = new Map();
  numbers = new Map(); // of their objects
  promises = new Map(); // theirs that have not settled
  operations = {
    ...Object.fromEntries(TRAPS.map((trap) => [trap, Reflect[trap]])),
    getOwnPropertyDescriptor: (target, key) => Reflect.getOwnPropertyDescriptor(target, key)?.enumerable,
    settle: (number, outcome, value) => {
      this.promises.get(number)[outcome ? 0 : 1](value);
      this.promises.delete(number);
    },
  };

  constructor(input, output, onLoss) {
    Object.assign(this, { input, output, onLoss });
  }

  encode(value) {
    if (SHARED.includes(value)) return ["shared", SHARED.indexOf(value)];
    if (typeof value === "symbol") return ["plain", undefined];
    if (Object(value) !== value || CLONED.some((is) => is(value))) return ["plain", value];
    if (this.numbers.has(value)) return ["yours", this.numbers.get(value)];
    if (types.isPromise(value)) {
      const number = this.own.push(value) - 1;
      const settle = (outcome) => (result) => this.ask("settle", number, outcome, result);
      value.then(settle(true), settle(false));
      return ["promise", number];
    }
    const all = (items) => Array.from(items, (item) => this.encode(item));
    if (Array.isArray(value)) return ["array", ...all(value)];
    if (types.isMap(value) || types.isSet(value)) return [types.isMap(value) ? "map" : "set", ...all(value)];
    if (types.isNativeError(value)) {
      return ["error", ...all([Object.getPrototypeOf(value), value.message, value.stack, { ...value }])];
    }
    if (isRecord(value) && !Object.hasOwn(value, "constructor")) return ["record", ...all(Object.entries(value))];
    if (!this.own.includes(value)) this.own.push(value);
    return [typeof value, this.own.indexOf(value)];
  }

  decode([form, ...parts]) {
    const [first] = parts;
    if (form === "plain") return first;
    if (form === "shared") return SHARED[Number(first)];
    if (form === "yours") return this.own[Number(first)];
    if (form === "promise") return new Promise((...settlers) => this.promises.set(first, settlers));
    if (form === "function" || form === "object") return this.theirs.get(first) ?? this.reference(form, first);
    const items = parts.map((part) => this.decode(part));
    if (form === "error") {
      const fields = Object.fromEntries(Object.entries(items[3]).filter(isData));
      const error = Object.assign(new Error(items[1]), { stack: items[2] }, fields);
      return Object.setPrototypeOf(error, items[0]);
    }
    if (form === "record") return Object.fromEntries(items.filter(isData));
    return form === "map" ? new Map(items) : form === "set" ? new Set(items) : items;
  }

  reference(form, number) {
    const forward = (trap, count) => (_, ...rest) => this.ask(trap, proxy, ...rest.slice(0, count));
    const proxy = new Proxy(form === "function" ? function () {}.bind() : {}, {
      ...Object.fromEntries(TRAPS.map((trap) => [trap, forward(trap, 2)])),
      get: (_, key) => (isWithheld(key) ? undefined : this.ask("get", proxy, key)),
      construct: forward("construct", 1),
      getOwnPropertyDescriptor: (_, key) => {
        const enumerable = this.ask("getOwnPropertyDescriptor", proxy, key);
        if (enumerable !== undefined) return { value: proxy[key], enumerable, configurable: true, writable: true };
      },
    });
    this.theirs.set(number, proxy);
    this.numbers.set(proxy, number);
    return proxy;
  }

  send(...message) {
    const data = v8.serialize(this.encode(message));
    try {
      fs.writeFileSync(this.output, Buffer.concat([Buffer.from(Uint32Array.of(data.length).buffer), data]));
    } catch {
      this.onLoss();
    }
  }

  read(size) {
    const data = Buffer.alloc(size);
    for (let at = 0; at < size; ) at += fs.readSync(this.input, data, at, size - at) || this.onLoss();
    return data;
  }

  receive() {
    try {
      return this.decode(v8.deserialize(this.read(this.read(4).readUInt32LE())));
    } catch {
      this.onLoss();
    }
  }

  perform(operation, parts) {
    return this.operations[operation](...parts);
  }

  answer([operation, ...parts]) {
    try {
      // A call's arguments go back too, in case it has changed them.
      this.send("return", this.perform(operation, parts), operation === "apply" ? parts[2] : []);
    } catch (error) {
      this.send("throw", error);
    }
  }

  ask(operation, ...parts) {
    this.send(operation, ...parts);
    let message;
    while (!["return", "throw"].includes((message = this.receive())[0])) this.answer(message);
    const [outcome, value, changed] = message;
    if (outcome === "throw") throw value;
    if (operation !== "apply") return value;
    parts[2].forEach((given, at) => this.refill(given, changed[at]));
    return value;
  }

  refill(given, changed) {
    if (Object(given) !== given || given === changed || isDeepStrictEqual(given, changed)) return;
    if (Array.isArray(given)) given.length = 0;
    else if (isRecord(given)) for (const key of Object.keys(given)) delete given[key];
    else return;
    for (const [key, value] of Object.entries(changed)) if (key !== "__proto__") given[key] = value;
  }
}

async function serve() {
  const peer = new Peer(3, 4, () => process.exit());
  peer.operations.require = require;
  for (;;) {
    const message = peer.receive();
    if (message[0] === "import") {
      await import(message[1]).then(
        (module) => peer.send("return", Object.entries(module)),
        (error) => peer.send("throw", error),
      );
    } else if (message[0] === "tick") {
      await new Promise(setImmediate);
      peer.send("return");
    } else peer.answer(message);
  }
}

module.exports = { Peer };
if (require.main === module) serve();
