# GSFP on Cora along a λ grid, from a dense prompt to an empty one.
#   gsp-tune sweep lambda-path
name: lambda-path
dataset: Cora
method: gsfp
lam: {grid: [0, 1e-5, 3e-5, 5e-5, 7e-5, 1e-4, 1.5e-4, 2e-4, 3e-4, 1e-3, 3e-3]}
epochs: 300
pretrain: {dataset: Photo, objective: graphmae, epochs: 100}
