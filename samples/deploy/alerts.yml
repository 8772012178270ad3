# Prometheus rules, for a scrape job that is named pointsmith.
groups:
  - name: pointsmith
    rules:
      - alert: PointsmithDown
        expr: up{job="pointsmith"} == 0
        for: 2m
        annotations:
          summary: "Pointsmith does not answer at {{ $labels.instance }}."
      - alert: PointsmithJobUnhealthy
        expr: pointsmith_job_healthy == 0
        for: 5m
        annotations:
          summary: "The job {{ $labels.name }} is unhealthy. `pointsmith status` says why."
      - alert: PointsmithJournalFilling
        # Half of the default journal.size.
        expr: pointsmith_journal_bytes > 2^30
        for: 5m
        annotations:
          summary: "The journal of {{ $labels.name }} is half full."
      - alert: PointsmithListenerSilent
        expr: time() - pointsmith_last_message_timestamp_seconds > 3600 and pointsmith_source_connected == 1
        annotations:
          summary: "The job {{ $labels.name }} is connected, but has had no message for an hour."
      - alert: PointsmithManyRejects
        expr: rate(pointsmith_rejects_total[15m]) > 0.05 * rate(pointsmith_messages_total[15m])
        for: 15m
        annotations:
          summary: "The job {{ $labels.name }} rejects over 5% of its messages."
      - alert: PointsmithLeftPaused
        expr: pointsmith_job_paused == 1
        for: 4h
        annotations:
          summary: "The job {{ $labels.name }} has been paused for four hours."
