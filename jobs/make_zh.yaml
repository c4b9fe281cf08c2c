# Trains models/zh and models/zh-fast from your own copies in data/ud-zh-gsd and data/raw-zh.
kind: group
jobs: [train_zh.yaml, distil_zh.yaml]
