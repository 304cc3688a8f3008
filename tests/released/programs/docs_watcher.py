from tilescope import watcher

log = watcher.parse(
    "Device 0 worker core(x= 0,y= 0) virtual(x=18,y=18): CWFW,W,UPAW,MWDD,K "
    "rmsg:D0G|BNT h_id:7 smsg:DGGG k_ids:1|2|3"
)  # or watcher.read("generated/watcher", "console.txt")
finding = watcher.diagnose(log)
finding.table()  # suspects, then victims
log.table("records")  # or dumps, kernels, faults, stacks, rings, buffers, pauses, links, unread
watcher.explain("NWTW", generation=4)
