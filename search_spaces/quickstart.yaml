# A half-minute demonstration of 16 values of λ on scikit-learn's digits. It downloads nothing.
#   gsp-tune sweep quickstart
# A GNN learns to read clean digits, and is frozen with its classifier. The new digits come from a
# scanner that leaves a streak. From two labels a class, a prompt on the pixels has to undo that.
# Fitting a new head does so too: see docs/tutorials/cluster.md.
name: quickstart
dataset: digits-streaked
shots: 2
method: gsfp
lam: auto
prompt_space: attributes
head: source
diffusion: 0.9
optimizer: prox-adam
lr: 1e-2
epochs: 100
adapter: svd
layers: 2
hidden: 128
pretrain: {dataset: digits-clean, objective: supervised, epochs: 100, lr: 1e-2}
