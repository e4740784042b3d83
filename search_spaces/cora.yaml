# Searches method, backbone, adapter, λ, k and learning rate together on Cora, pre-training on Photo.
#   gsp-tune sweep cora
name: cora
dataset: Cora
method: {choice: [gsfp, gsmfp]}
backbone: {choice: [gcn, gat, sage]}
lam: {loguniform: [1e-5, 1e-2]}
k: {choice: [5, 10, 20]}
lr: {loguniform: [1e-4, 1e-2]}
features: tfidf
adapter: {choice: [learned, svd]}
epochs: 300
pretrain: {dataset: Photo, objective: graphmae, epochs: 100}
search: {trials: 40}
