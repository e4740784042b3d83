# The paper's Figure 4: accuracy against λ, from the dense prompt to the empty one.
#   gsp-tune sweep paper-lambda
name: paper-lambda
dataset: {each: [Cora, Photo]}
shots: 1
pretrain: {dataset: Flickr, objective: graphmae}
method: {each: [gsfp, gsmfp]}
lam: {grid: [0, 1e-4, 3e-4, 6e-4, 1.5e-3, 5e-3, 1e-2]}
features: paper
undirected: false
readout: subgraph
prompt_init: glorot
epochs: 1000
controls: [dense]
checkpoints: false
