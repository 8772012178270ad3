# Pump controllers that report a JSON object a line. Every value becomes a point.
source:
  type: file
  path: ../../samples/pumps/readings.jsonl
process:
  schema: schema.json
  script: parser.py
