# The paper's model on digits, which the benchmarks of the whole system vary.
name: plain
dataset: digits
shots: 1
method: gsfp
lam: auto
optimizer: adam
lr: 1e-3
epochs: 200
adapter: learned
layers: 3
hidden: 256
pretrain: {dataset: target, objective: graphmae, epochs: 50}
