"""A program that first saves and loads once Python is exiting: `at_exit.py WHEN FOLDER`."""

import atexit
import sys
import threading

import torch

import modelarchive

when, folder = sys.argv[1:]
# Over 8 MiB, so that the file is synced while it is written.
model = torch.nn.Embedding.from_pretrained(torch.arange(2.5e6).view(-1, 100))


def refuse_threads():
    def start(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    threading.Thread.start = start


def work():
    if when == "no-threads":
        refuse_threads()
    path = f"{folder}/net.marz"
    modelarchive.save(model, path, compression=None, progress=True)
    modelarchive.migrate(path, f"memory://{when}.marz", compression="zstd")
    assert modelarchive.verify(f"memory://{when}.marz").ok
    assert torch.equal(modelarchive.load(f"memory://{when}.marz").weight, model.weight)
    assert modelarchive.save(model, path, examples=[torch.tensor(3)]).verified
    print("done")


if when == "thread":
    threading.Thread(target=lambda: (threading.main_thread().join(), work())).start()
elif when == "async_save":
    import torch.distributed.checkpoint as dcp

    from modelarchive.distributed import ArchiveWriter

    class Late(ArchiveWriter):
        def prepare_local_plan(self, plan):
            while not threading._SHUTTING_DOWN:
                threading.Event().wait(0.01)
            return super().prepare_local_plan(plan)

    saving = dcp.async_save(model.state_dict(), storage_writer=Late(folder, compression=None))
    saving.add_done_callback(lambda _: print(saving.exception() or "done"))
else:
    atexit.register(work)
