// The keys that open-iscsi 2.1.8 accepts in a node record, and the values of those that are enumerations.

const under = (prefix: string, names: string) => names.split(/\s+/).map((name) => `${prefix}.${name}`);

export const BASE_KEYS = [
  ...under(
    "iface",
    `bidi_chap chap_auth data_digest data_pdu_inorder data_seq_inorder def_task_mgmt_timeout
    delayed_ack discovery_auth discovery_logout erl first_burst_len header_digest hwaddress
    iface_num immediate_data initial_r2t initiatorname ipaddress iscsi_ifacename max_burst_len
    max_outstanding_r2t max_receive_data_len mtu net_ifacename port prefix_len redirect state
    strict_login_compliance tcp_nagle tcp_timer_scale tcp_timestamp tcp_wsf tcp_wsf_state
    transport_name vlan_id vlan_priority vlan_state`,
  ),
  ...under("node.conn[0]", `address port startup`),
  ...under(
    "node.conn[0].iscsi",
    `DataDigest HeaderDigest IFMarker MaxRecvDataSegmentLength MaxXmitDataSegmentLength
    OFMarker`,
  ),
  ...under("node.conn[0].tcp", `type_of_service window_size`),
  ...under("node.conn[0].timeo", `auth_timeout login_timeout logout_timeout noop_out_interval noop_out_timeout`),
  ...under("node", `discovery_address discovery_port discovery_type leading_login name startup tpgt`),
  ...under(
    "node.session.auth",
    `authmethod chap_algs password password_in password_in_length password_length username
    username_in`,
  ),
  ...under(
    "node.session",
    `cmds_max initial_cmdsn initial_login_retry_max nr_sessions queue_depth reopen_max scan
    xmit_thread_priority`,
  ),
  ...under("node.session.err_timeo", `abort_timeout host_reset_timeout lu_reset_timeout tgt_reset_timeout`),
  ...under(
    "node.session.iscsi",
    `DefaultTime2Retain DefaultTime2Wait ERL FastAbort FirstBurstLength ImmediateData
    InitialR2T MaxBurstLength MaxConnections MaxOutstandingR2T`,
  ),
  ...under("node.session.timeo", `replacement_timeout`),
];

export const IPV4_KEYS = under(
  "iface",
  `bootproto dhcp_alt_client_id dhcp_alt_client_id_state dhcp_dns dhcp_learn_iqn
    dhcp_req_vendor_id_state dhcp_slp_da dhcp_vendor_id dhcp_vendor_id_state fragmentation
    gateway gratuitous_arp incoming_forwarding subnet_mask tos tos_state ttl`,
);

export const IPV6_KEYS = under(
  "iface",
  `dup_addr_detect_cnt flow_label gratuitous_neighbor_adv hop_limit ipv6_autocfg
    ipv6_linklocal ipv6_router linklocal_autocfg mld nd_reachable_tmo nd_rexmit_time
    nd_stale_tmo router_adv_link_mtu router_autocfg traffic_class`,
);

export const CHOICES: Record<string, string[]> = {
  "node.conn[0].iscsi.DataDigest": ["None", "CRC32C", "CRC32C,None", "None,CRC32C"],
  "node.conn[0].iscsi.HeaderDigest": ["None", "CRC32C", "CRC32C,None", "None,CRC32C"],
  "node.conn[0].iscsi.IFMarker": ["No", "Yes"],
  "node.conn[0].iscsi.OFMarker": ["No", "Yes"],
  "node.conn[0].startup": ["manual", "automatic", "onboot"],
  "node.discovery_type": ["send_targets", "isns", "offload_send_targets", "static", "fw"],
  "node.leading_login": ["No", "Yes"],
  "node.session.auth.authmethod": ["None", "CHAP"],
  "node.session.iscsi.FastAbort": ["No", "Yes"],
  "node.session.iscsi.ImmediateData": ["No", "Yes"],
  "node.session.iscsi.InitialR2T": ["No", "Yes"],
  "node.session.scan": ["manual", "auto"],
  "node.startup": ["manual", "automatic", "onboot"],
};
