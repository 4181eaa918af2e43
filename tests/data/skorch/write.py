"""Writes a fitted skorch estimator, whose module is a whole file inside a bytes attribute.

Run from this folder with skorch 0.9 and torch 1.7, and with skorch 1.4 and torch 2.13.
"""
import pickle

import numpy as np
import skorch
import torch

module = torch.nn.Sequential(torch.nn.Linear(3, 1))
net = skorch.NeuralNetRegressor(module, max_epochs=1, train_split=None, verbose=0)
net.fit(np.ones((4, 3), "f4"), np.ones((4, 1), "f4"))
# With a class in its place, as is usual, the weights are nowhere but in the bytes.
net.module = torch.nn.Sequential
with torch.no_grad():
    module[0].weight.copy_(torch.tensor([[1.0, 2.0, 3.0]]))
    module[0].bias.fill_(4)
with open("skorch%s.pkl" % skorch.__version__, "wb") as file:
    pickle.dump(net, file)
