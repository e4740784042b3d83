# Tries 16 values of λ for GSFP on Cora, from a prompt on every feature to an empty one.
#   gsp-tune sweep lambda-path
name: lambda-path
dataset: Cora
method: gsfp
lam: auto
epochs: 300
pretrain: {dataset: Photo, objective: graphmae, epochs: 100}
