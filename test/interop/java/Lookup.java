import java.time.OffsetDateTime;
import java.util.List;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.MessageExt;

/** Mirrors rmq.Lookup. */
record Lookup(String topic, String key, String id, String offsetId, String from, String to) {
    private static final int NO_MESSAGE = 208;

    List<Messages.Delivery> run(DefaultMQProducer producer) throws Exception {
        try {
            return find(producer).stream().map(Messages.Delivery::of).toList();
        } catch (MQClientException failure) {
            if (failure.getResponseCode() == NO_MESSAGE) {
                return List.of();
            }
            throw failure;
        }
    }

    @SuppressWarnings("deprecation")
    private List<MessageExt> find(DefaultMQProducer producer) throws Exception {
        if (offsetId != null) {
            return List.of(producer.viewMessage(topic, offsetId));
        }
        if (id != null) {
            // viewMessage would first take the id for an address, and dial that.
            return List.of(producer.getDefaultMQProducerImpl().queryMessageByUniqKey(topic, id));
        }
        return producer.queryMessage(topic, key, 64, millis(from), millis(to)).getMessageList();
    }

    static long millis(String time) {
        return OffsetDateTime.parse(time).toInstant().toEpochMilli();
    }
}
