# The paper's Table IV: GAT and GraphSAGE on Cora and Photo.
#   gsp-tune sweep paper-backbones
name: paper-backbones
dataset: {each: [Cora, Photo]}
shots: 1
backbone: {each: [gat, sage]}
pretrain:
  dataset: Flickr
  objective: {each: [graphcl, graphmae]}
method: {each: [supervised, finetune, all-in-one, gpf, gpf-plus, gsfp, gsmfp, gppt, graphprompt]}
lam: {grid: [1e-4, 3e-4, 6e-4, 1.5e-3, 5e-3]}
features: paper
undirected: false
readout: subgraph
prompt_init: glorot
epochs: 1000
controls: []
checkpoints: false
