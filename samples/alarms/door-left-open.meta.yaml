topic: freezers/f1/temp
messages:
  1: {time: 2025-03-14T08:00:00Z}
  2: {time: 2025-03-14T08:01:00Z}
  3: {time: 2025-03-14T08:02:00Z}
  4: {time: 2025-03-14T08:03:00Z}
  5: {time: 2025-03-14T08:04:00Z}
until: 2025-03-14T08:30:00Z
