# Every language that has a job file here, trained concurrently.
kind: group
jobs:
  - train_ja_gold.yaml
  - train_zh.yaml
  - train_vi.yaml
  - train_cs.yaml
  - train_eu.yaml
  - train_fa.yaml
  - train_fi.yaml
  - train_kk.yaml
  - train_ug.yaml
