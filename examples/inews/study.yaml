# prepare.py writes the three tables and copies this file beside them.
criteria:
  valence: How pleasant does this news post make the reader feel?
  arousal: How stirred up does this news post make the reader feel?
  dominance: How much in control does this news post make the reader feel?
range: [1, 7]
cases: cases.csv
people: people.csv
ratings: ratings.csv
train:
  targets: ratings
