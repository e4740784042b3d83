# Asks what a sparse prompt adds to a frozen encoder that has learned a source's labels.
#   gsp-tune sweep transfer-prompt dataset=TARGET pretrain.dataset=SOURCE
# The control without a prompt gets a search of its own, over all keys that apply to it.
name: transfer-prompt
dataset: digits-streaked
shots: {each: [1, 5, 20]}
head: {each: [source, prototypes]}
method: {choice: [gsfp, gsmfp]}
lam: auto
optimizer: prox-adam
lr: {loguniform: [1e-3, 3e-2]}
epochs: 30
features: standardised
views: encoded
layers: 2
hidden: 128
pretrain: {dataset: digits-clean, objective: supervised, epochs: 50, lr: 1e-2}
controls: [no-prompt, dense, propagate]
checkpoints: false
search: {trials: 12}
