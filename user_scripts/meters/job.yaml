# LoRaWAN water meters that send a pulse counter in a binary frame. State turns it into litres used.
source:
  type: file
  path: ../../samples/meters/uplinks.jsonl
process:
  schema: schema.json
  script: parser.py
params:
  low_battery_volts: 3.1
lookups:
  meters:
    path: meters.csv
    numbers: [litres_per_pulse]
