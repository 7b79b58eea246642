# One batch size throughout: schedule.batch_size.
steps: null
