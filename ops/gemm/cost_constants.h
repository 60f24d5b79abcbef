// The cost model's constants, fitted to the kernels' times on an H100. `scripts/refit` rewrites the numbers.
#pragma once

namespace fusekit {

/// All members are doubles, which the fit treats alike.
struct CostConstants {
  // Cycles for one 128-byte line.
  double line_into_sm = 1.38;
  double line_to_tensor_cores = 1.33;
  double requested_line = 0.932;  // from L2, with every SM loading
  double distinct_line = 3.23;    // on top, if no other CTA shares the request
  double line_of_dram = 0.0591;

  // Factors on a line's cycles.
  double narrow_atom = 2.03;    // lines that are fetched in halves
  double past_the_edge = 2.84;  // lines that end in zeros
  double across_lines = 1.64;   // lines that straddle two cache lines
  double across_sectors = 3.21;
  double split_line = 1.15;  // from L2, where a cluster's CTAs read different k-tiles

  // The cycles of a k-tile, however small the tile.
  double shortest_k_tile = 228;
  double shortest_summing_k_tile = 499;  // with A's row sums

  // The tensor cores' time.
  double power_limit = 0.158;  // the share on top, as the clock falls with every SM multiplying
  double tall_tile = 1.02;     // a factor for SS tiles of 256 rows
  double rs_mma = 1.11;        // a factor for cooperative RS tiles
  double lone_rs_mma = 0.806;  // a factor for RS tiles with no second warpgroup to cover the reads of A
  double lone_reads = 264;     // the cycles that those reads then add

  // What a tie between two units adds; see `bottleneck`.
  double contention = 0.173;
  double load_contention = 0.504;
  double memory_contention = 0.414;
  double ctas_per_gpc = 16.9;

  // Cycles of the epilogue: `epilogue` for a tile, and the others for each of a thread's accumulators.
  double epilogue = 20.4;
  double store_byte = 6.92;
  double narrow_subtile = 1.01;  // a factor on `store_byte`, for subtiles of half the size
  double smooth_activation = 41.4;
  double input_value = 17.8;        // for an input that TMA loads
  double store_group_value = 0.98;  // a factor on all cycles per accumulator, where warps wait for each other

  // Ping-pong.
  double unhidden_epilogue = 0.419;  // the share of an epilogue that holds up the other warpgroup's mainloop
  double most_hold_up = 0.0648;      // the limit on that delay, as a share of the mainloop
  double crowded_epilogues = 1.5;    // a factor, where the two warpgroups' epilogues overlap

  // Cycles of a cluster: to start multicast, and to reduce split-K.
  double multicast_start = 657;
  double split = 542;
  double send_value = 24;
  double receive_value = 7.7;

  // Cycles of split-K through a workspace. These are estimates until the samples include such kernels.
  double workspace = 3500;     // for the second kernel, however small
  double partial_value = 10;   // to store one of a thread's accumulators, for each warpgroup
  double partial_line = 0.05;  // for each 128-byte line of the workspace, written and read back
  double partial_round = 600;  // for each kSlicesInFlight slices
};

}  // namespace fusekit
