# The search to run first for classifying whole graphs. It also learns from the unlabelled ones.
#   gsp-tune sweep recommended-graphs dataset=MUTAG
name: recommended-graphs
method: {choice: [gsfp, gsmfp]}
lam: auto
optimizer: prox-adam
lr: {loguniform: [1e-3, 2e-2]}
weight_decay: 0
epochs: 30
features: weighted
head: prototypes
refinements: {choice: [10, 0]}
views: {choice: [smoothed+size, raw+size, size, smoothed, encoded, smoothed+encoded]}
hops: 2
pooling: {choice: [mean, sum]}
whitening: {uniform: [-1.5, 0.5]}
layers: 2
hidden: 128
pretrain: {dataset: target, objective: graphmae, epochs: 50, lr: 1e-2}
search: {trials: 30, metric: balanced-accuracy}
