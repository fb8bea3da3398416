"""Train all of a ResNet-18 on one thread, and print the samples a second for each line of input.

The arguments are the batch, the steps for each line, and 1 for bfloat16.
"""

import sys
import time

import torch
from torchvision.models import resnet18

batch, steps, is_bfloat16 = map(int, sys.argv[1:])
torch.set_num_threads(1)
model = resnet18(num_classes=10).to(memory_format=torch.channels_last)
optimiser = torch.optim.AdamW(model.parameters(), 5e-4, fused=True)
x, y = torch.rand(batch, 64, 64, 3).permute(0, 3, 1, 2), torch.randint(10, (batch,))
for _ in sys.stdin:
    began = time.perf_counter()
    for _ in range(steps):
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=bool(is_bfloat16)):
            loss = torch.nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimiser.step()
    print(batch * steps / (time.perf_counter() - began), flush=True)
