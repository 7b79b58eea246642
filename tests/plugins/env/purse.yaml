_target_: purse.Purse
values: [1, 2, 5]
budget: 7
