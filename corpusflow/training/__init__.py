"""Train models: neural ones on Ray Train, linear ones in the driver process.

`scheduler` runs jobs, `job` takes one of them through its steps, and `registry` names each kind's trainer.
"""
