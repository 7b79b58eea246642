# Every sync.every iterations, the worst agents take an average of the others.
name: selective
