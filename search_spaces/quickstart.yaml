# A one-minute demonstration: a λ grid on scikit-learn's digits. Downloads nothing.
#   gsp-tune sweep quickstart
name: quickstart
dataset: digits
method: gsfp
lam: {grid: [0, 3e-5, 1e-4, 2e-4, 3e-4, 5e-4, 1e-3, 3e-3]}
epochs: 200
pretrain: {dataset: target, objective: graphmae, epochs: 50}
