# The search to run first, on any node task: a benchmark, or your own files. Transductive.
#   gsp-tune sweep recommended dataset=Cora
name: recommended
method: {choice: [gsfp, gsmfp]}
lam: auto
optimizer: prox-adam
lr: {loguniform: [1e-3, 2e-2]}
weight_decay: 0
epochs: 30
features: weighted
head: prototypes
refinements: {choice: [10, 0]}
views: {choice: [smoothed+encoded, smoothed, raw+smoothed, encoded, raw]}
hops: {choice: [10, 2]}
whitening: {uniform: [-1.5, 0.8]}
backbone: {choice: [gcn, sage]}
layers: 2
hidden: 128
pretrain: {dataset: target, objective: graphmae, epochs: 50, lr: 1e-2}
search: {trials: 30}
