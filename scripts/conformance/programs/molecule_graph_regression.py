"""Train graph convolution and attention layers on batches of small random graphs."""

import torch
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GATv2Conv, GCNConv, global_max_pool

torch.manual_seed(23)
graphs = []
for size in range(6, 18):
    x = torch.randn(size, 5)
    edges = torch.randint(size, (2, 3 * size))
    graphs.append(Data(x=x, edge_index=edges, y=x[:, 0].max().view(1, 1)))
convolution, attention = GCNConv(5, 16), GATv2Conv(16, 8, heads=2)
head = torch.nn.Linear(16, 1)
model = torch.nn.ModuleList([convolution, attention, head]).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)

losses = []
for _ in range(2):
    for batch in DataLoader(graphs, batch_size=4):
        batch = batch.to("cuda")
        hidden = convolution(batch.x, batch.edge_index).tanh()
        hidden = hidden + attention(hidden, batch.edge_index)
        loss = torch.nn.functional.mse_loss(head(global_max_pool(hidden, batch.batch)), batch.y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(round(loss.item(), 4))
print("RESULT", losses)
