# Compares sparse prompts with no prompt, for several numbers of labels, adapters and prompt sizes.
#   gsp-tune sweep where-it-helps --out map
#   gsp-tune report map --baseline method=no-prompt
name: where-it-helps
dataset: {each: [Cora, CiteSeer, PubMed, Chameleon, digits]}
shots: {each: [1, 10, 100]}
adapter: {each: [svd, learned]}
method: {each: [no-prompt, gsfp, gsmfp]}
nonzeros: {each: [5, 20, 100]}
lr: {grid: [4e-3, 2e-2, 1e-1]}
epochs: 150
splits: 3
features: weighted
layers: 2
hidden: 128
pretrain: {dataset: Photo, objective: graphmae, epochs: 50, lr: 1e-2}
controls: []
checkpoints: false
