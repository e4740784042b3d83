# The paper's Table II: 1-shot node classification, pre-trained on Flickr.
#   gsp-tune sweep paper-nodes
name: paper-nodes
dataset:
  each: [Cora, CiteSeer, PubMed, Photo, Computers, CS, Physics, Wisconsin, Cornell, Chameleon, ogbn-arxiv]
shots: 1
pretrain:
  dataset: Flickr
  objective: {each: [edgepred, graphcl, graphmae]}
method: {each: [supervised, finetune, no-prompt, all-in-one, gpf, gpf-plus, gsfp, gsmfp, gppt, graphprompt]}
lam: {grid: [1e-4, 3e-4, 6e-4, 1.5e-3, 5e-3]}
features: paper
undirected: false
readout: subgraph
prompt_init: glorot
epochs: 1000
controls: []
checkpoints: false
