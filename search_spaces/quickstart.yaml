# A one-minute demonstration that tries 16 values of λ on scikit-learn's digits. It downloads nothing.
#   gsp-tune sweep quickstart
# The encoder is narrow and the adapter frozen, so that the prompt has something to put right.
name: quickstart
dataset: digits
shots: 20
method: gsfp
lam: auto
optimizer: prox-adam
lr: 2e-2
epochs: 200
adapter: svd
layers: 2
hidden: 16
pretrain: {dataset: target, objective: graphmae, epochs: 50}
