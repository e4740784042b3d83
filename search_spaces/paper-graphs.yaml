# The paper's Table III: 1-shot graph classification, pre-trained on DD.
#   gsp-tune sweep paper-graphs
name: paper-graphs
dataset: {each: [COX2, MUTAG, IMDB-BINARY, IMDB-MULTI, REDDIT-MULTI-5K]}
shots: 1
pretrain:
  dataset: DD
  objective: {each: [edgepred, graphcl, graphmae]}
method: {each: [supervised, finetune, no-prompt, all-in-one, gpf, gpf-plus, gsfp, gsmfp, graphprompt]}
lam: {grid: [1e-4, 3e-4, 6e-4, 1.5e-3, 5e-3]}
k: 20
features: paper
undirected: false
prompt_init: glorot
epochs: 1000
controls: [majority]
checkpoints: false
