# A search on your own files, pre-trained on the graph itself. Downloads nothing.
#   gsp-tune sweep own-graph dataset=FOLDER
name: own-graph
method: {choice: [gsfp, gsmfp]}
backbone: {choice: [gcn, sage]}
adapter: {choice: [learned, svd]}
lam: {loguniform: [1e-5, 1e-2]}
lr: {loguniform: [1e-3, 3e-2]}
epochs: 100
pretrain: {dataset: target, objective: graphmae, epochs: 50}
search: {trials: 20}
