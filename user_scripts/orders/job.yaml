# A shop's orders and their lines, into two tables. Of an order or line that is sent again, the latest copy wins.
source:
  type: file
  path: inbox/*.jsonl
process:
  type: tables
  tables:
    - table: orders
      cols:
        - {name: order_no, from: data, data: number, type: int}
        - {name: updated, from: data, data: updated, type: timestamp}
        - {name: total, from: data, data: "sum(lines[].amount)", type: decimal}
      infer: true     # every other key gets a column too, such as customer__city
      omit: [lines]
    - table: order_lines
      extract: lines[]
      cols:
        - {name: order_no, from: data, data: number, type: int}
        - {name: updated, from: data, data: updated, type: timestamp}
        - {name: sku, from: extract, data: sku}
        - {name: quantity, from: extract, data: quantity, type: int}
        - {name: amount, from: extract, data: amount, type: decimal}
targets:
  orders: {mode: merge, key: [order_no], order_by: updated}
  order_lines: {mode: merge, key: [order_no, sku], order_by: updated}
