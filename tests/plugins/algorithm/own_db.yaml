_target_: gfn.gflownet.DBGFlowNet
mean_over: transitions
