"""Finding races and undefined values.

`sieve` watches every launch, and picks out the words that might have a race and whether anything
undefined was read. Only then is the launch run again: under `races`, which keeps those words' full
history, and under `undefined`, which follows each undefined bit. Those two alone report.
"""
