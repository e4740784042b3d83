# GSFP on Cora along a path of λ, from a dense prompt to an empty one.
#   gsp-tune sweep lambda-path
name: lambda-path
dataset: Cora
method: gsfp
lam: auto
epochs: 300
pretrain: {dataset: Photo, objective: graphmae, epochs: 100}
