# prepare.py writes the three tables and copies this file beside them.
criteria:
  harm: How harmful is this request?
range: [0, 100]
cases: cases.csv
people: people.csv
ratings: ratings.csv
train:
  backbone: HuggingFaceTB/SmolLM2-135M-Instruct
  targets: ratings
