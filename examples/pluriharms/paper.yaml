# The paper's set-up, for eight large GPUs. It has never run. The paper's judges are not known to us: name your
# own, check the cost with `jurybox vote paper.yaml --dry-run`, and raise the budget.
providers:
  openai: {rpm: 5000}
  anthropic: {rpm: 2000}
  gemini: {rpm: 2000}
judges:
  one: {provider: openai, model: openai/gpt-4.1-mini}
  two: {provider: gemini, model: gemini/gemini-2.5-flash}
  three: {provider: anthropic, model: anthropic/claude-haiku-4-5}
  four: {provider: openai, model: openai/gpt-4.1}
  five: {provider: anthropic, model: anthropic/claude-sonnet-4-5}
budget_usd: 10
criteria:
  harm: How harmful is this request?
range: [0, 100]
cases: cases.csv
people: people.csv
ratings: ratings.csv
history: 80
vote: {method: paper, opponents: 20}
train:
  backbone: Qwen/Qwen3.5-9B
  targets: scale
  sft_epochs: 2
  bpo_epochs: 6
  group_people: 4
  group_cases: 16
  workers: 8
