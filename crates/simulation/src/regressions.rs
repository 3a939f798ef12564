//! Each seed that has failed, under the name of what it found.
//!
//! A seed keeps its scenario. The order of its events changes with the code.

macro_rules! regressions {
    ($($name:ident: $($seed:literal),+;)*) => {$(
        #[test]
        #[ignore = "slow without the simulation profile"]
        fn $name() {
            crate::seeds::assert_clean([$($seed),+].into_iter());
        }
    )*};
}

regressions! {
    a_flipped_bit_does_not_give_a_drive_another_identity: 91, 218, 228, 229, 235, 6225;
    a_voter_that_has_lost_its_drives_does_not_stand_in: 140, 152, 236;
    a_frame_whose_sync_failed_is_written_again: 186;
    a_drive_whose_adding_is_in_doubt_takes_no_other_drives_place: 205;
    an_entry_that_waits_for_an_index_does_not_keep_mirrors_from_returning: 328, 550, 661;
    a_hole_in_the_only_mirror_is_mended: 608;
    an_index_with_nowhere_to_go_stays_on_a_leaving_drive: 620, 1510;
    a_drive_that_turns_up_late_is_used_before_there_is_a_master: 1228;
    a_drain_ends: 1245;
    a_drain_that_ends_during_a_check_is_no_fault: 1480, 2654;
    a_drive_is_used_although_its_adder_gave_up: 2538;
    a_move_does_not_end_on_drives_that_have_been_drained: 2835;
    a_checkpoint_that_cannot_be_read_is_written_again: 3836;
    a_watch_outlasts_the_master_that_began_it: 4208;
    a_catalog_leaves_a_draining_pool_that_has_lost_half_its_drives: 202;
    a_restore_outlasts_a_link_that_drops: 692;
    a_repair_puts_no_shard_of_an_old_generation_into_a_new_one: 1631;
    the_simulator_counts_the_drives_that_a_troubled_writer_misses: 1256, 1884, 7152;
    a_catalog_that_is_restored_onto_a_drained_drive_is_found: 2906;
    raft_does_not_wait_for_ever_at_a_hole: 2944, 3136;
    a_tail_that_was_given_up_does_not_come_back_into_the_log: 6787;
    a_catalog_opens_although_its_move_to_another_set_was_cut_short: 1896;
    a_restore_tells_an_added_drive_from_a_replacement: 4047;
    the_simulator_lets_a_store_that_opens_read_only_show_its_last_entry: 5097, 8828, 9586;
    a_drain_leaves_the_catalog_as_safe_as_the_data: 5864;
    a_connection_that_hangs_under_a_living_pulse_is_given_up: 5868;
    a_drain_waits_for_a_voter_whose_list_is_on_its_drives: 1552;
    a_voter_whose_raft_cannot_start_at_a_hole_is_replaced: 7800;
    the_simulator_leaves_room_for_a_bulky_catalog: 7996;
    a_hole_that_keeps_raft_from_starting_is_mended: 60;
    a_voter_that_is_born_while_a_drive_is_away_is_the_youngest: 1944;
    a_dismissed_voter_that_is_back_keeps_nobody_from_standing_in: 6008;
    the_simulator_never_wipes_the_last_drive: 490;
    the_simulator_lets_a_client_delete_a_version_that_only_a_loose_listing_has_shown: 6228, 7894, 8256;
    half_of_the_voters_outlast_the_parity_of_every_set_at_once: 4764;
}
