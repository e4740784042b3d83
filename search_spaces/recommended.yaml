# The search to run first for classifying nodes. It also learns from the unlabelled ones.
#   gsp-tune sweep recommended dataset=Cora
name: recommended
ensemble: true
method: {choice: [gsfp, gsmfp]}
lam: auto
k: {choice: [10, 4]}
optimizer: prox-adam
lr: {loguniform: [1e-3, 2e-2]}
weight_decay: 0
epochs: 30
features: standardised
# Values that need a text model, class names or a labelled source are left out where there is none.
text: {choice: [words, model]}
head: {choice: [prototypes, kernel, logistic, column-logistic, forest, names, names-prototypes, source, source-prototypes]}
refinements: {choice: [10, 0]}
views:
  choice:
    - smoothed+similar
    - smoothed+encoded
    - smoothed
    - similar
    - raw
    - structure
    - raw+neighbours
    - raw+neighbours+structure
    - raw+direction+incoming+outgoing
    - raw+smoothed+similar+neighbours+structure
hops: {choice: [10, 2]}
whitening: {choice: [-0.4, -1.1, 0.1]}
diffusion: {choice: [0.5, 0, 0.8, 0.95]}
spreading: {choice: [0.2, 0.5, 1]}
spread_by: {choice: [edges, place]}
backbone: {choice: [gcn, sage]}
layers: 2
hidden: 128
pretrain: {dataset: target, objective: {choice: [graphmae, supervised]}, epochs: 50, batches: 1, lr: 1e-2}
search:
  trials: 16
  sampler: stepwise
  select: likeliest
  # A key that a setting leaves out has the first of its values above. If no label is left to
  # validate on, there is no search, and the ensemble is the mean of the first eight
  # that the data allows, and of those that read no label.
  portfolio:
    - {views: smoothed+similar}
    - {views: smoothed+similar, hops: 2, diffusion: 0.8, spreading: 0.5}
    - {views: smoothed}
    - {text: model, views: smoothed+similar, hops: 2, diffusion: 0.8, spreading: 0.5}
    - {text: model, views: similar, whitening: -1.1, diffusion: 0}
    - {text: model, views: raw, head: logistic, whitening: 0.1, diffusion: 0.8}
    - {text: model, views: smoothed, head: kernel, diffusion: 0}
    - {text: model, views: smoothed+similar, head: kernel}
    - {views: smoothed+encoded, whitening: -1.1, diffusion: 0}
    - {views: similar, whitening: -1.1, diffusion: 0}
    - {views: structure, head: kernel, diffusion: 0}
    - {views: raw, refinements: 0, diffusion: 0.8, spreading: 1}  # Plain label spreading.
    - {views: raw, refinements: 0, spreading: 1, spread_by: place}
    - {views: raw+neighbours, refinements: 0, diffusion: 0.95, spreading: 1}
    - {views: raw, whitening: -1.1, diffusion: 0}
    - {views: smoothed, hops: 2, whitening: -1.1, diffusion: 0}
    - {views: raw+neighbours, diffusion: 0}
    - {views: raw, head: kernel, diffusion: 0}
    - {views: raw, head: logistic, whitening: 0.1, diffusion: 0.8}
    - {views: smoothed, head: kernel, diffusion: 0}
    - {views: smoothed+similar, head: kernel}
    - {views: smoothed+encoded, head: kernel}
    - {views: smoothed+encoded, head: logistic, whitening: 0.1, diffusion: 0, backbone: sage}
    - {views: raw+neighbours, head: logistic, whitening: 0.1, diffusion: 0}
    - {views: raw, head: column-logistic, diffusion: 0}
    - {views: raw+neighbours+structure, head: column-logistic, diffusion: 0}
    - {views: raw+neighbours+structure, head: forest, diffusion: 0}
    - {views: raw+direction+incoming+outgoing, head: logistic, whitening: 0.1, diffusion: 0}
    - {views: raw+smoothed+similar+neighbours+structure, hops: 2, head: logistic, whitening: 0.1, diffusion: 0}
    - {text: model, views: smoothed+similar}
    - {text: model, views: smoothed+encoded, head: kernel}
    - {text: model, views: raw, head: kernel, diffusion: 0}
    - {text: model, views: raw+neighbours, head: logistic, whitening: 0.1, diffusion: 0}
    - {pretrain.objective: supervised, views: smoothed+encoded, head: logistic, whitening: 0.1}
    # These read no label.
    - {head: names, text: model, views: smoothed, diffusion: 0}
    - {head: names, text: model, views: raw, diffusion: 0.8}
    - {head: names, text: model, views: similar}
    - {head: names-prototypes, text: model, views: smoothed+similar}
    - {head: source, pretrain.objective: supervised, views: smoothed+encoded, diffusion: 0.95}
    - {head: source, pretrain.objective: supervised, views: smoothed+encoded, diffusion: 0.8, backbone: sage}
    - {head: source-prototypes, pretrain.objective: supervised, views: smoothed+encoded, whitening: 0.1}
    - {head: source, pretrain.objective: supervised, views: smoothed+encoded, diffusion: 0.8, text: model}
