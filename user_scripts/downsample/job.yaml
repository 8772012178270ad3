# A compressor that reports every 20 seconds. Only what is worth keeping for years is stored.
source:
  type: file
  path: ../../samples/downsample/compressor.jsonl
process:
  type: mapping
  mappings:
    - {entity_field: device, time_field: ts, annotation_fields: [mode]}
transforms:
  - {type: rate, names: energy, per: 1h}
  - {type: window, names: [pressure, temp, energy.rate], every: 1m, functions: [mean, max], keep_input: false}
  - {type: deadband, names: "temp.*", change: 0.5, heartbeat: 15m}
  - {type: deadband, names: [energy, mode], change: 1, heartbeat: 1h}
