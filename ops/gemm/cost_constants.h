// The cost model's constants, fitted to the kernels' times on an H100. `scripts/refit` rewrites the numbers.
#pragma once

namespace fusekit {

/// All members are doubles, which the fit treats alike.
struct CostConstants {
  // Cycles for one 128-byte line.
  double line_into_sm = 1.11;
  double line_to_tensor_cores = 1.15;
  double requested_line = 1.39;  // from L2, with every SM loading
  double distinct_line = 2.79;   // on top, if no other CTA shares the request
  double line_of_dram = 0.051;

  // Factors on a line's cycles.
  double narrow_atom = 2.36;    // lines that are fetched in halves
  double past_the_edge = 4.16;  // lines that end in zeros
  double across_lines = 1.59;   // lines that straddle two cache lines
  double across_sectors = 3.2;
  double straddling_l2_line = 1.3;     // from L2, where TMA's lines straddle two cache lines
  double widest_multicast_line = 1.3;  // into a CTA that fills its stages in step with seven others
  double split_line = 1.04;            // from L2, where a cluster's CTAs read different k-tiles

  // The cycles of a k-tile, however small the tile.
  double shortest_k_tile = 241;
  double shortest_summing_k_tile = 521;  // with A's row sums

  // The tensor cores' time.
  double power_limit = 0.246;   // the share on top, as the clock falls with every SM multiplying
  double multicast_a = 0.0093;  // the share on top where A is multicast
  double tall_tile = 1.06;      // a factor for SS tiles of 256 rows
  double rs_mma = 1.18;         // a factor for cooperative RS tiles
  double lone_rs_mma = 0.889;   // a factor for RS tiles with no second warpgroup to cover the reads of A
  double lone_reads = 264;      // the cycles that those reads then add

  // What a tie between two units adds; see `bottleneck`.
  double contention = 0.151;
  double load_contention = 0.631;
  double memory_contention = 0.606;
  double ctas_per_gpc = 18.3;

  // Cycles of the epilogue: `epilogue` for a tile, and the others for each of a thread's accumulators.
  double epilogue = 12.3;
  double store_byte = 7.15;
  double narrow_subtile = 0.986;  // a factor on `store_byte`, for subtiles of half the size
  double smooth_activation = 29.4;
  double input_value = 9.56;        // for an input that TMA loads
  double store_group_input = 3;     // a factor on `input_value`, where warps wait for each other
  double store_group_value = 1.15;  // a factor on all cycles per accumulator, likewise

  // Ping-pong.
  double unhidden_epilogue = 0.416;  // the share of an epilogue that holds up the other warpgroup's mainloop
  double most_hold_up = 0.0641;      // the limit on that delay, as a share of the mainloop
  double crowded_epilogues = 1.52;   // a factor, where the two warpgroups' epilogues overlap

  // Cycles of a cluster: to start multicast, and to reduce split-K.
  double multicast_start = 473;
  double widest_multicast_start = 575;  // on top, for a multicast group of eight CTAs
  double split = 1120;
  double send_value = 26.6;
  double receive_value = 6.34;

  // Cycles of split-K through a workspace.
  double workspace = 2310;      // for the second kernel, however small
  double partial_value = 24.3;  // to store one of a thread's accumulators, for each warpgroup
  double partial_line = 0.158;  // for each 128-byte line of the workspace, written and read back
  double partial_round = 515;   // for each kSlicesInFlight slices
};

}  // namespace fusekit
