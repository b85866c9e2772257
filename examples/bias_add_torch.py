import torch


def bias_add(x, bias, out):
    torch.add(torch.from_numpy(x), torch.from_numpy(bias), out=torch.from_numpy(out))
