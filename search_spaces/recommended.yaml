# The search to run first for classifying nodes. It also learns from the unlabelled ones.
#   gsp-tune sweep recommended dataset=Cora
# If no label is left to validate on, there is no search, and the first value of each choice is used.
name: recommended
method: {choice: [gsfp, gsmfp]}
lam: auto
optimizer: prox-adam
lr: {loguniform: [1e-3, 2e-2]}
weight_decay: 0
epochs: 30
features: standardised
head: {choice: [prototypes, kernel]}
refinements: {choice: [10, 0]}
views:
  choice:
    - smoothed+similar
    - smoothed+encoded
    - smoothed
    - smoothed+structure
    - raw
    - raw+neighbours
    - raw+direction
    - raw+smoothed+similar+neighbours+structure
hops: {choice: [10, 2]}
whitening: {choice: [-0.4, -1.1, 0.3]}
diffusion: {choice: [0.5, 0, 0.8]}
spreading: {choice: [0.2, 0.5]}
backbone: {choice: [gcn, sage]}
layers: 2
hidden: 128
pretrain: {dataset: target, objective: graphmae, epochs: 50, lr: 1e-2}
search: {trials: 48, sampler: stepwise, select: likeliest}
