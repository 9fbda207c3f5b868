# A small study of restaurant reviews. Every text, persona and rating in it is model-written:
# it shows the pipeline at work, and is evidence of nothing. Edit it, then `jurybox run study.yaml`.
judges:
  small: {local: HuggingFaceTB/SmolLM2-360M-Instruct}
  tiny: {local: HuggingFaceTB/SmolLM2-135M-Instruct}
criteria:
  positivity: How positive is the review?
range: [0, 100]

# The audit: each judge plays each evaluator, and scores every answer.
fill:
  questions: questions.csv
  answers: answers.csv
  evaluators: evaluators.csv
medoids:
  clusters: [2, 2, 2]

# The personal scorer.
cases: reviews.csv
people: readers.csv
ratings: ratings.csv
history: 1
vote:
  max_calls: 240
  judges: [small]           # The tiny judge compares no better than chance.
train:
  backbone: HuggingFaceTB/SmolLM2-135M-Instruct
  targets: scale
  sft_epochs: 4
  bpo_epochs: 6
  group_people: 3
  validation: 0.25
  # These reviews turn on single words, and the backbone already reads their mood after "Score: ".
  word_dropout: 0
  opening: "Score: "
  lora_layers: 1
  lora_modules: []
  lora_rank: 8
  learning_rate: 0.002
