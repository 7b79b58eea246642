# Flow matching.
name: fm
