# The paper's Figure 5: accuracy against the number of labels per class.
#   gsp-tune sweep paper-shots
name: paper-shots
dataset: {each: [Cora, Photo]}
shots: {each: [1, 3, 5, 10]}
pretrain: {dataset: Flickr, objective: graphmae}
method: {each: [gpf, gpf-plus, gsfp, gsmfp]}
lam: {grid: [1e-4, 3e-4, 6e-4, 1.5e-3, 5e-3]}
features: paper
undirected: false
readout: subgraph
prompt_init: glorot
epochs: 1000
controls: []
checkpoints: false
