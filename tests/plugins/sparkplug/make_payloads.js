// Writes payloads.json with Eclipse Tahu's encoder: npm install sparkplug-payload, then node make_payloads.js
const fs = require("fs"), zlib = require("zlib"), Long = require("long");
const tahu = require("sparkplug-payload").get("spBv1.0");

const T = 1741939200000;
const m = (name, type, value, more) => ({ name, type, value, ...more });
const encode = (payload) => Buffer.from(tahu.encodePayload(payload));
const motor = (more, ...metrics) => ({ metrics, parameters: [{ name: "poles", type: "Int32", value: 4 }], ...more });

const birth = encode({ timestamp: T, seq: 0, metrics: [
  m("bdSeq", "Int64", 3),
  m("Node Control/Rebirth", "Boolean", false),
  m("i8", "Int8", -23, { alias: 0 }),
  m("i16", "Int16", -30000),
  m("i32", "Int32", -2147483648),
  m("i64", "Int64", Long.fromString("-9007199254740993")),
  m("u8", "UInt8", 255),
  m("u32", "UInt32", 4294967295),
  m("u64", "UInt64", Long.fromString("18446744073709551615", true)),
  m("level", "Float", 21.3, { properties: { engUnit: { type: "String", value: "m" } } }),
  m("ratio", "Double", 0.1, { properties: { Quality: { type: "Int32", value: 500 } } }),
  m("word", "String", "süd"),
  m("since", "DateTime", T + 5),
  m("raw", "Bytes", Buffer.from([255, 0])),
  m("nothing", "Double", null),
  m("passing", "Double", 1, { isTransient: true }),
  m("earlier", "Double", 2, { isHistorical: true, timestamp: T - 1000 }),
  m("table", "DataSet", { numOfColumns: 2, columns: ["id", "v"], types: ["String", "Int32"], rows: [["a", -1]] }),
  m("Motor", "Template", motor({ isDefinition: true }, m("rpm", "Int16", 0))),
  m("m1", "Template", motor({ isDefinition: false, templateRef: "Motor" }, m("rpm", "Int16", -5)), { alias: 1 }),
] });
const compressed = (pack, ...metrics) => encode({ uuid: "SPBV1.0_COMPRESSED", body: pack(birth), metrics });

const payloads = {
  birth,
  deflate: compressed(zlib.deflateSync),
  gzip: compressed(zlib.gzipSync, m("algorithm", "String", "GZIP")),
  data: encode({ timestamp: T + 1000, seq: 1, metrics: [
    { alias: 0, type: "Int8", value: -1 },
    { alias: 1, type: "Template", value: { templateRef: "Motor", metrics: [m("rpm", "Int16", -6)] } },
  ] }),
  death: encode({ timestamp: T, metrics: [m("bdSeq", "Int64", 3)] }),
};
const texts = Object.entries(payloads).map(([name, bytes]) => [name, bytes.toString("base64")]);
fs.writeFileSync(`${__dirname}/payloads.json`, JSON.stringify(Object.fromEntries(texts), null, 1) + "\n");
